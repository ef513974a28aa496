<beans xmlns="http://www.springframework.org/schema/beans">
  <bean id="source" class="com.taobao.tddl.client.jdbc.TDataSource">
    <property name="rwDataSourcePool">
      <map>
        <entry key="db00" value="first:r10w10"/>
        <entry key="db01" value-ref="second"/>
      </map>
    </property>
  </bean>
  <bean id="first" class="org.apache.commons.dbcp.BasicDataSource">
    <property name="url" value="jdbc:mysql://127.0.0.1:4001/shop0"/>
    <property name="username" value="proxy"/>
    <property name="password" value="hunter2"/>
  </bean>
  <bean id="second" parent="first">
    <property name="url" value="jdbc:mysql://127.0.0.1:4002/shop1"/>
  </bean>
  <bean id="root" class="com.taobao.tddl.common.config.beans.AppRule">
    <property name="readwriteRule" ref="rules"/>
  </bean>
  <bean id="rules" class="com.taobao.tddl.common.config.beans.ShardRule">
    <property name="tableRules"><map><entry key="orders" value-ref="orders"/></map></property>
  </bean>
  <bean id="orders" class="com.taobao.tddl.common.config.beans.TableRule">
    <property name="dbIndexes" value="db00,db01"/>
    <property name="dbRules" value="(#id#.longValue() % 4).intdiv(2)"/>
    <property name="tbRuleArray"><value>#id#.longValue() % 2</value></property>
    <property name="tbSuffix" value="throughAllDB:[_01-_04]"/>
    <property name="disableFullTableScan" value="false"/>
  </bean>
</beans>
