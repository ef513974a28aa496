<?xml version="1.0"?>
<!-- The layout that the comments in schema.sql describe. The test fills in the names in braces. -->
<mycat:schema xmlns:mycat="http://io.mycat/">
    <schema name="shop" checkSQLschema="true" dataNode="dn0">
        <table name="customer" primaryKey="id" dataNode="dn$0-3" rule="id-mod-4"/>
        <table name="orders" primaryKey="id" dataNode="dn$0-3" rule="customer-mod-4"/>
        <table name="order_item" dataNode="dn$0-2" rule="order-mod-3"/>
        <table name="product" primaryKey="sku" dataNode="dn$0-3" rule="sku-murmur"/>
        <table name="company" primaryKey="id" type="global" dataNode="dn$0-3"/>
        <table name="event_log" dataNode="dn$0-3" rule="by-month"/>
        <table name="setting" primaryKey="id" dataNode="dn0"/>
        <table name="typed" primaryKey="id" dataNode="dn$0-3" rule="id-mod-4"/>
    </schema>
    <dataNode name="dn0" dataHost="first" database="{dn0}"/>
    <dataNode name="dn1" dataHost="first" database="{dn1}"/>
    <dataNode name="dn2" dataHost="second" database="{dn2}"/>
    <dataNode name="dn3" dataHost="second" database="{dn3}"/>
    <dataHost name="first" maxCon="20" minCon="1" balance="0" dbType="mysql" dbDriver="native">
        <writeHost host="a" url="{g0}" user="{user}" password="{g0.password}"/>
    </dataHost>
    <dataHost name="second" maxCon="20" minCon="1" balance="0" dbType="mysql" dbDriver="native">
        <writeHost host="b" url="{g1}" user="{user}" password="{g1.password}"/>
    </dataHost>
</mycat:schema>
