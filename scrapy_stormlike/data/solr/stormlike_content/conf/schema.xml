<?xml version="1.0" encoding="UTF-8"?>
<schema name="stormlike_content" version="1.6">
  <uniqueKey>id</uniqueKey>

  <field name="id" type="string" required="true"/>
  <field name="_version_" type="long" indexed="false" stored="false" docValues="true"/>
  <field name="stormlike_mark" type="string" indexed="false"/>
  <field name="stormlike_json" type="string" indexed="false"/>
  <field name="stormlike_format" type="string" indexed="false" default="1"/>

  <field name="url" type="keyword" multiValued="true"/>
  <field name="lang" type="keyword" multiValued="true"/>
  <field name="host" type="keyword" multiValued="true"/>
  <field name="domain" type="keyword" multiValued="true"/>
  <field name="title" type="text" multiValued="true"/>
  <field name="description" type="text" multiValued="true"/>
  <field name="keywords" type="text" multiValued="true"/>
  <field name="content" type="text" multiValued="true"/>
  <dynamicField name="*" type="text" multiValued="true"/>
  <!-- The text of all other fields, for a search that names none. -->
  <field name="stormlike_text" type="text"/>

  <fieldType name="string" class="solr.StrField"/>
  <fieldType name="long" class="solr.LongPointField"/>
  <!-- Unlike a string, it takes a value of any length. -->
  <fieldType name="keyword" class="solr.TextField" omitNorms="true">
    <analyzer>
      <tokenizer name="keyword"/>
      <filter name="length" min="0" max="8191"/>
    </analyzer>
  </fieldType>
  <fieldType name="text" class="solr.TextField" positionIncrementGap="100">
    <analyzer>
      <tokenizer name="standard"/>
      <filter name="lowercase"/>
      <filter name="asciiFolding"/>
    </analyzer>
  </fieldType>
</schema>
