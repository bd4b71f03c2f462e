"""The egg that scrapyd-deploy builds."""

from setuptools import find_packages, setup

setup(
    name="skyguide",
    version="1.0",
    packages=find_packages(),
    # Without this line, the egg would lack the rule files.
    package_data={"skyguide": ["conf/*"]},
    entry_points={"scrapy": ["settings = skyguide.settings"]},
)
