"""Why a URL is or is not crawled and indexed. The command and the dashboard share this."""
