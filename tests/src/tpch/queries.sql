SELECT l_returnflag, l_linestatus, SUM(l_quantity), SUM(l_extendedprice), SUM(l_extendedprice * (1 - l_discount)),
  SUM(l_extendedprice * (1 - l_discount) * (1 + l_tax)), AVG(l_quantity), AVG(l_extendedprice), AVG(l_discount), COUNT(*)
  FROM lineitem WHERE l_shipdate <= DATE '1998-12-01' - INTERVAL 90 DAY GROUP BY l_returnflag, l_linestatus ORDER BY 1, 2;
SELECT s_acctbal, s_name, n_name, p_partkey, s_comment FROM part, supplier, partsupp, nation, region
  WHERE p_partkey = ps_partkey AND s_suppkey = ps_suppkey AND p_size = 15 AND p_type LIKE '%metal2'
  AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey AND r_name = 'region 3' AND ps_supplycost = (
    SELECT MIN(ps_supplycost) FROM partsupp, supplier, nation, region WHERE p_partkey = ps_partkey AND s_suppkey = ps_suppkey
    AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey AND r_name = 'region 3')
  ORDER BY s_acctbal DESC, n_name, s_name, p_partkey LIMIT 100;
SELECT l_orderkey, SUM(l_extendedprice * (1 - l_discount)) AS revenue, o_orderdate FROM customer, orders, lineitem
  WHERE c_mktsegment = 'segment 1' AND c_custkey = o_custkey AND l_orderkey = o_orderkey AND o_orderdate < '1995-03-15'
  AND l_shipdate > '1995-03-15' GROUP BY l_orderkey, o_orderdate ORDER BY revenue DESC, o_orderdate, l_orderkey LIMIT 10;
SELECT o_orderpriority, COUNT(*) FROM orders WHERE o_orderdate >= '1993-07-01' AND o_orderdate < '1993-10-01'
  AND EXISTS (SELECT * FROM lineitem WHERE l_orderkey = o_orderkey AND l_commitdate < l_receiptdate)
  GROUP BY o_orderpriority ORDER BY o_orderpriority;
SELECT n_name, SUM(l_extendedprice * (1 - l_discount)) AS revenue FROM customer, orders, lineitem, supplier, nation, region
  WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND l_suppkey = s_suppkey AND c_nationkey = s_nationkey
  AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey AND r_name = 'region 2' AND o_orderdate >= '1994-01-01'
  AND o_orderdate < '1995-01-01' GROUP BY n_name ORDER BY revenue DESC;
SELECT SUM(l_extendedprice * l_discount) FROM lineitem WHERE l_shipdate >= '1994-01-01' AND l_shipdate < '1995-01-01'
  AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24;
SELECT seller, buyer, shipped, SUM(volume) FROM (SELECT n1.n_name AS seller, n2.n_name AS buyer, YEAR(l_shipdate) AS shipped,
  l_extendedprice * (1 - l_discount) AS volume FROM supplier, lineitem, orders, customer, nation n1, nation n2
  WHERE s_suppkey = l_suppkey AND o_orderkey = l_orderkey AND c_custkey = o_custkey AND s_nationkey = n1.n_nationkey
  AND c_nationkey = n2.n_nationkey AND ((n1.n_name = 'nation 1' AND n2.n_name = 'nation 2')
  OR (n1.n_name = 'nation 2' AND n2.n_name = 'nation 1')) AND l_shipdate BETWEEN '1995-01-01' AND '1996-12-31') shipping
  GROUP BY seller, buyer, shipped ORDER BY seller, buyer, shipped;
SELECT ordered, SUM(CASE WHEN seller = 'nation 2' THEN volume ELSE 0 END) / SUM(volume) FROM (SELECT YEAR(o_orderdate) AS ordered,
  l_extendedprice * (1 - l_discount) AS volume, n2.n_name AS seller FROM part, supplier, lineitem, orders, customer, nation n1,
  nation n2, region WHERE p_partkey = l_partkey AND s_suppkey = l_suppkey AND l_orderkey = o_orderkey AND o_custkey = c_custkey
  AND c_nationkey = n1.n_nationkey AND n1.n_regionkey = r_regionkey AND r_name = 'region 1' AND s_nationkey = n2.n_nationkey
  AND o_orderdate BETWEEN '1995-01-01' AND '1996-12-31' AND p_type = 'style1 finish2 metal3') sales GROUP BY ordered ORDER BY ordered;
SELECT seller, ordered, SUM(amount) FROM (SELECT n_name AS seller, YEAR(o_orderdate) AS ordered,
  l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity AS amount FROM part, supplier, lineitem, partsupp, orders, nation
  WHERE s_suppkey = l_suppkey AND ps_suppkey = l_suppkey AND ps_partkey = l_partkey AND p_partkey = l_partkey
  AND o_orderkey = l_orderkey AND s_nationkey = n_nationkey AND p_name LIKE '%shade7 %') profit
  GROUP BY seller, ordered ORDER BY seller, ordered DESC;
SELECT c_custkey, c_name, SUM(l_extendedprice * (1 - l_discount)) AS revenue, c_acctbal, n_name, c_phone
  FROM customer, orders, lineitem, nation WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND o_orderdate >= '1993-10-01'
  AND o_orderdate < '1994-01-01' AND l_returnflag = 'R' AND c_nationkey = n_nationkey
  GROUP BY c_custkey, c_name, c_acctbal, c_phone, n_name ORDER BY revenue DESC, c_custkey LIMIT 20;
SELECT ps_partkey, SUM(ps_supplycost * ps_availqty) AS worth FROM partsupp, supplier, nation
  WHERE ps_suppkey = s_suppkey AND s_nationkey = n_nationkey AND n_name = 'nation 3' GROUP BY ps_partkey
  HAVING SUM(ps_supplycost * ps_availqty) > (SELECT SUM(ps_supplycost * ps_availqty) * 0.001 FROM partsupp, supplier, nation
    WHERE ps_suppkey = s_suppkey AND s_nationkey = n_nationkey AND n_name = 'nation 3') ORDER BY worth DESC, ps_partkey;
SELECT l_shipmode, SUM(CASE WHEN o_orderpriority < '3' THEN 1 ELSE 0 END), SUM(CASE WHEN o_orderpriority > '3' THEN 1 ELSE 0 END)
  FROM orders, lineitem WHERE o_orderkey = l_orderkey AND l_shipmode IN ('mode 1', 'mode 4') AND l_commitdate < l_receiptdate
  AND l_shipdate < l_commitdate AND l_receiptdate >= '1994-01-01' AND l_receiptdate < '1995-01-01'
  GROUP BY l_shipmode ORDER BY l_shipmode;
SELECT placed, COUNT(*) AS customers FROM (SELECT c_custkey, COUNT(o_orderkey) AS placed FROM customer LEFT JOIN orders
  ON c_custkey = o_custkey AND o_comment NOT LIKE '%special%requests%' GROUP BY c_custkey) counted
  GROUP BY placed ORDER BY customers DESC, placed DESC;
SELECT 100.00 * SUM(CASE WHEN p_type LIKE 'style1%' THEN l_extendedprice * (1 - l_discount) ELSE 0 END)
  / SUM(l_extendedprice * (1 - l_discount)) AS share FROM lineitem, part
  WHERE l_partkey = p_partkey AND l_shipdate >= '1995-09-01' AND l_shipdate < '1995-10-01';
WITH revenue (supplier_no, total) AS (SELECT l_suppkey, SUM(l_extendedprice * (1 - l_discount)) FROM lineitem
  WHERE l_shipdate >= '1996-01-01' AND l_shipdate < '1996-04-01' GROUP BY l_suppkey)
  SELECT s_suppkey, s_name, total FROM supplier, revenue WHERE s_suppkey = supplier_no
  AND total = (SELECT MAX(total) FROM revenue) ORDER BY s_suppkey;
SELECT p_brand, p_type, p_size, COUNT(DISTINCT ps_suppkey) AS suppliers FROM partsupp, part WHERE p_partkey = ps_partkey
  AND p_brand <> 'brand 4' AND p_type NOT LIKE 'style2 finish1%' AND p_size IN (49, 14, 23, 45, 19, 3, 36, 9)
  AND ps_suppkey NOT IN (SELECT s_suppkey FROM supplier WHERE s_comment LIKE '%customer%complaints%')
  GROUP BY p_brand, p_type, p_size ORDER BY suppliers DESC, p_brand, p_type, p_size;
SELECT SUM(l_extendedprice) / 7.0 FROM lineitem, part WHERE p_partkey = l_partkey AND p_brand = 'brand 23' AND p_container = 'box 7'
  AND l_quantity < (SELECT 0.2 * AVG(l_quantity) FROM lineitem WHERE l_partkey = p_partkey);
SELECT c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, SUM(l_quantity) FROM customer, orders, lineitem
  WHERE o_orderkey IN (SELECT l_orderkey FROM lineitem GROUP BY l_orderkey HAVING SUM(l_quantity) > 300)
  AND c_custkey = o_custkey AND o_orderkey = l_orderkey GROUP BY c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice
  ORDER BY o_totalprice DESC, o_orderdate LIMIT 100;
SELECT SUM(l_extendedprice * (1 - l_discount)) FROM lineitem, part
  WHERE (p_partkey = l_partkey AND p_brand = 'brand 12' AND p_container IN ('box 1', 'box 2', 'box 3', 'box 4')
    AND l_quantity BETWEEN 1 AND 11 AND p_size BETWEEN 1 AND 5 AND l_shipmode IN ('mode 0', 'mode 1'))
  OR (p_partkey = l_partkey AND p_brand = 'brand 23' AND p_container IN ('box 5', 'box 6', 'box 7', 'box 8')
    AND l_quantity BETWEEN 10 AND 20 AND p_size BETWEEN 1 AND 10 AND l_shipmode IN ('mode 0', 'mode 1'))
  OR (p_partkey = l_partkey AND p_brand = 'brand 4' AND p_container IN ('box 9', 'box 10', 'box 11', 'box 12')
    AND l_quantity BETWEEN 20 AND 30 AND p_size BETWEEN 1 AND 15 AND l_shipmode IN ('mode 0', 'mode 1'));
SELECT s_name FROM supplier, nation WHERE s_suppkey IN (SELECT ps_suppkey FROM partsupp
  WHERE ps_partkey IN (SELECT p_partkey FROM part WHERE p_name LIKE 'colour7 %') AND ps_availqty > (SELECT 0.5 * SUM(l_quantity)
    FROM lineitem WHERE l_partkey = ps_partkey AND l_suppkey = ps_suppkey AND l_shipdate >= '1994-01-01' AND l_shipdate < '1995-01-01'))
  AND s_nationkey = n_nationkey AND n_name = 'nation 3' ORDER BY s_name;
SELECT s_name, COUNT(*) AS waits FROM supplier, lineitem l1, orders, nation WHERE s_suppkey = l1.l_suppkey
  AND o_orderkey = l1.l_orderkey AND o_orderstatus = 'F' AND l1.l_receiptdate > l1.l_commitdate
  AND EXISTS (SELECT * FROM lineitem l2 WHERE l2.l_orderkey = l1.l_orderkey AND l2.l_suppkey <> l1.l_suppkey)
  AND NOT EXISTS (SELECT * FROM lineitem l3 WHERE l3.l_orderkey = l1.l_orderkey AND l3.l_suppkey <> l1.l_suppkey
    AND l3.l_receiptdate > l3.l_commitdate) AND s_nationkey = n_nationkey AND n_name = 'nation 2'
  GROUP BY s_name ORDER BY waits DESC, s_name LIMIT 100;
SELECT code, COUNT(*), SUM(c_acctbal) FROM (SELECT SUBSTRING(c_phone, 1, 2) AS code, c_acctbal FROM customer
  WHERE SUBSTRING(c_phone, 1, 2) IN ('13', '31', '23', '29', '30', '18', '17') AND c_acctbal > (SELECT AVG(c_acctbal) FROM customer
    WHERE c_acctbal > 0 AND SUBSTRING(c_phone, 1, 2) IN ('13', '31', '23', '29', '30', '18', '17'))
  AND NOT EXISTS (SELECT * FROM orders WHERE o_custkey = c_custkey)) idle GROUP BY code ORDER BY code;
