"""Wiring of metrics and the Prometheus endpoint."""

from scrapy.settings import BaseSettings

from scrapy_stormlike.addon.wiring import add_component
from scrapy_stormlike.settings.monitoring import PROMETHEUS_PORT

_OURS = "scrapy_stormlike.extensions."


def install(settings: BaseSettings, ready_made: bool) -> None:
    add_component(settings, "EXTENSIONS", _OURS + "metrics.Metrics", 0)
    if PROMETHEUS_PORT(settings) is not None:
        add_component(settings, "EXTENSIONS", _OURS + "prometheus.PrometheusExporter", 0)
