<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE mycat:server SYSTEM "server.dtd">
<mycat:server xmlns:mycat="http://io.mycat/">
  <system>
    <property name="serverPort">3307</property>
    <property name="processors">8</property>
    <property name="sequnceHandlerType">2</property>
  </system>
  <user name="boss" defaultAccount="true">
    <property name="password">hunter2</property>
    <property name="schemas">shop, logs</property>
    <property name="defaultSchema">shop</property>
  </user>
  <user name="app">
    <property name="password">hunter3</property>
    <property name="schemas">shop</property>
    <property name="benchmark">50</property>
    <privileges check="true">
      <schema name="shop" dml="1010">
        <table name="Orders" dml="0110"/>
        <table name="gone" dml="0000"/>
      </schema>
    </privileges>
  </user>
  <user name="viewer">
    <property name="password">hunter4</property>
    <property name="schemas">shop</property>
    <property name="readOnly">true</property>
  </user>
</mycat:server>
