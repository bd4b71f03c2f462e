config:
  http.agent.name: skyguide
  http.agent.version: "1.0"
  http.agent.description: the example project of scrapy-stormlike

  # The demo site is our own. Leave other people's sites a second or more.
  fetcher.server.delay: 0.2
  sitemap.discovery: true

  urlfilters.config.file: urlfilters.json
  parsefilters.config.file: parsefilters.json
  textextractor.include.pattern: [MAIN]

  metadata.transfer: [collection]
  indexer.md.mapping:
    - parse.title=title
    - kind
    - collection
