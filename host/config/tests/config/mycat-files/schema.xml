<?xml version="1.0"?>
<!DOCTYPE mycat:schema SYSTEM "schema.dtd">
<mycat:schema xmlns:mycat="http://io.mycat/">
  <schema name="shop" checkSQLschema="true" sqlMaxLimit="100">
    <table name="orders" primaryKey="ID" autoIncrement="true" dataNode="dn$1-4" rule="by-id">
      <childTable name="items" joinKey="order_id" parentKey="id" needAddLimit="false">
        <childTable name="options" joinKey="item_id" parentKey="id"/>
      </childTable>
    </table>
    <table name="cities, units" primaryKey="id" type="global" dataNode="distribute(dn1,dn3)"/>
    <table name="visits" subTables="visits_$0-2" dataNode="spare" rule="by-range" ruleRequired="true">
      <childTable name="clicks" joinKey="visit_id" parentKey="id"/>
    </table>
  </schema>
  <schema name="logs" dataNode="spare">
    <table name="notes" dataNode="dn2"/>
  </schema>
  <dataNode name="dn$1-4" dataHost="east,west" database="shop$0-1"/>
  <dataNode name="spare" dataHost="east" database="misc"/>
  <dataHost name="east" maxCon="200" minCon="5" balance="1" dbType="mysql" dbDriver="native">
    <heartbeat>select 1</heartbeat>
    <writeHost host="m1" url="127.0.0.1:4001" user="proxy" password="hunter5">
      <readHost host="s1" url="127.0.0.1:4002" user="reader" password="hunter6"/>
    </writeHost>
    <writeHost host="m2" url="127.0.0.1:4003" user="proxy" password="hunter7"/>
  </dataHost>
  <dataHost name="west" maxCon="20" minCon="5" balance="0" dbType="mysql" dbDriver="jdbc">
    <writeHost host="m3" url="jdbc:mysql://127.0.0.1:4004?useSSL=false&amp;x=1" user="proxy" password="hunter8"/>
  </dataHost>
</mycat:schema>
