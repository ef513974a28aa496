<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE mycat:rule SYSTEM "rule.dtd">
<mycat:rule xmlns:mycat="http://io.mycat/">
  <tableRule name="by-id"><rule><columns>ID</columns><algorithm>four</algorithm></rule></tableRule>
  <tableRule name="by-range"><rule><columns>visitor</columns><algorithm>ranges</algorithm></rule></tableRule>
  <tableRule name="unused"><rule><columns>a</columns><algorithm>own</algorithm></rule></tableRule>
  <function name="four" class="io.mycat.route.function.PartitionByMod"><property name="count">4</property></function>
  <function name="ranges" class="org.opencloudb.route.function.AutoPartitionByLong">
    <property name="mapFile">ranges.txt</property>
    <property name="defaultNode">-1</property>
  </function>
  <function name="own" class="com.example.ByMoon"/>
</mycat:rule>
