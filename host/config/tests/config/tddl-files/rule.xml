<?xml version="1.0" encoding="gb2312"?>
<!DOCTYPE beans PUBLIC "-//SPRING//DTD BEAN//EN" "spring-beans.dtd">
<beans>
  <bean id="vtabroot" class="com.taobao.tddl.rule.VirtualTableRoot" init-method="init">
    <property name="dbType" value="MYSQL"/>
    <property name="defaultDbIndex" value="misc"/>
    <property name="dbIndexMap"><map><entry key="notes" value="shop_1"/></map></property>
    <property name="tableRules">
      <map>
        <entry key="orders" value-ref="orders"/>
        <entry key="bills"><ref bean="bills"/></entry>
        <entry key="cities"><bean class="com.taobao.tddl.rule.TableRule" p:broadcast="true"/></entry>
      </map>
    </property>
  </bean>
  <bean id="base" abstract="true" class="com.taobao.tddl.rule.TableRule">
    <property name="dbNamePattern" value="shop_{0}"/>
  </bean>
  <bean id="orders" parent="base">
    <property name="dbRules" value="(#ID,1,4#.longValue() % {shards}).intdiv(2)"/>
    <property name="tbNamePattern" value="orders_{0000}"/>
    <property name="tbRules" value="#id,1,4#.longValue() % {shards}"/>
    <property name="ruleParames" value="shards:4"/>
  </bean>
  <bean id="bills" parent="base">
    <property name="dbRuleArray">
      <list>
        <value>#buyer,1,2#.longValue() % 2</value>
        <value><![CDATA[
          def last = #code,1,2#.longValue() & 1 // the buyer's last bit
          if (last == 0)
            return "0"
          return "1"
        ]]></value>
      </list>
    </property>
    <property name="tbNamePattern" value="bills"/>
    <property name="allowFullTableScan" value="true"/>
  </bean>
</beans>
