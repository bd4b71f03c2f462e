"""Keeping Scrapy's feeds whole across the kills, stops and workers of a run.

Scrapy's exporters make the bytes. Lines for a local file are appended as they come. All else goes
to a spool in the run's folder, from which the file is made when Scrapy would store it.
"""
