<?xml version="1.0" encoding="UTF-8"?>
<schema name="stormlike_metrics" version="1.6">
  <fieldType name="word" class="solr.StrField" docValues="true" stored="false"/>
  <fieldType name="whole" class="solr.LongPointField" docValues="true" stored="false"/>
  <fieldType name="number" class="solr.DoublePointField" docValues="true" stored="false"/>
  <fieldType name="date" class="solr.DatePointField" docValues="true" stored="false"/>

  <uniqueKey>id</uniqueKey>
  <field name="id" type="word" stored="true" required="true"/>
  <field name="_version_" type="whole" indexed="false"/>
  <field name="timestamp" type="date"/>
  <field name="crawl" type="word"/>
  <field name="worker" type="word"/>
  <field name="name" type="word"/>
  <field name="value" type="number"/>
  <field name="delta" type="number"/>
</schema>
