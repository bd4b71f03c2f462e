BOT_NAME = "skyguide"
SPIDER_MODULES = ["skyguide.spiders"]

ADDONS = {"scrapy_stormlike.Addon": 100}

ROBOTSTXT_OBEY = True
LOG_LEVEL = "INFO"
TELNETCONSOLE_ENABLED = False
