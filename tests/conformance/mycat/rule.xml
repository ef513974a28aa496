<?xml version="1.0"?>
<mycat:rule xmlns:mycat="http://io.mycat/">
    <tableRule name="id-mod-4"><rule><columns>id</columns><algorithm>mod-4</algorithm></rule></tableRule>
    <tableRule name="customer-mod-4"><rule><columns>customer_id</columns><algorithm>mod-4</algorithm></rule></tableRule>
    <tableRule name="order-mod-3"><rule><columns>order_id</columns><algorithm>mod-3</algorithm></rule></tableRule>
    <tableRule name="sku-murmur"><rule><columns>sku</columns><algorithm>murmur</algorithm></rule></tableRule>
    <tableRule name="by-month"><rule><columns>occurred_at</columns><algorithm>month</algorithm></rule></tableRule>
    <function name="mod-4" class="io.mycat.route.function.PartitionByMod"><property name="count">4</property></function>
    <function name="mod-3" class="io.mycat.route.function.PartitionByMod"><property name="count">3</property></function>
    <function name="murmur" class="io.mycat.route.function.PartitionByMurmurHash">
        <property name="seed">0</property>
        <property name="count">4</property>
        <property name="virtualBucketTimes">160</property>
    </function>
    <function name="month" class="io.mycat.route.function.PartitionByMonth">
        <property name="dateFormat">yyyy-MM-dd</property>
        <property name="sBeginDate">2024-01-01</property>
        <property name="sEndDate">2024-04-30</property>
    </function>
</mycat:rule>
