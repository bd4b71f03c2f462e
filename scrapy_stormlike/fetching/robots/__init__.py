"""robots.txt, as RFC 9309 defines it."""

from scrapy_stormlike.core.policy.agents import agent_names
from scrapy_stormlike.fetching.robots.rules import Line, RobotsFile, Rules

__all__ = ["Line", "RobotsFile", "Rules", "agent_names"]
