<?xml version="1.0" encoding="UTF-8"?>
<schema name="stormlike_status" version="1.6">
  <fieldType name="word" class="solr.StrField" docValues="true" stored="false"/>
  <fieldType name="number" class="solr.LongPointField" docValues="true" stored="false"/>
  <fieldType name="date" class="solr.DatePointField" docValues="true" stored="false"/>
  <fieldType name="payload" class="solr.StrField" docValues="false" indexed="false"/>

  <uniqueKey>id</uniqueKey>
  <field name="id" type="word" stored="true" required="true"/>
  <field name="_version_" type="number" indexed="false"/>
  <field name="data" type="payload"/>
  <field name="stamps" type="payload"/>
  <field name="clock" type="date"/>

  <field name="kind" type="word"/>
  <field name="crawl" type="word"/>
  <field name="queue" type="word"/>
  <field name="status" type="word"/>
  <field name="cause" type="word"/>
  <field name="name" type="word"/>
  <field name="owner" type="word"/>
  <field name="due" type="number"/>
  <field name="wanted" type="number"/>
  <field name="free_at" type="number"/>
  <field name="since" type="number"/>
  <field name="parked" type="number"/>
</schema>
