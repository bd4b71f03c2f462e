<?xml version="1.0" encoding="UTF-8"?>
<!-- The status store. It has no caches, since each searcher lives for only a moment. -->
<config>
  <luceneMatchVersion>9.0</luceneMatchVersion>
  <schemaFactory class="ClassicIndexSchemaFactory"/>
  <updateHandler class="solr.DirectUpdateHandler2">
    <!-- Reads by id and versioned writes need the log. -->
    <updateLog/>
    <autoCommit>
      <maxTime>15000</maxTime>
      <openSearcher>false</openSearcher>
    </autoCommit>
    <!-- Workers ask for a soft commit whenever they need one. -->
    <autoSoftCommit>
      <maxTime>30000</maxTime>
    </autoSoftCommit>
  </updateHandler>
  <requestDispatcher>
    <httpCaching never304="true"/>
  </requestDispatcher>
  <requestHandler name="/select" class="solr.SearchHandler">
    <lst name="defaults">
      <str name="echoParams">none</str>
      <!-- Tells a status store from any other core of its name. -->
      <str name="configset">stormlike_status</str>
    </lst>
  </requestHandler>
</config>
