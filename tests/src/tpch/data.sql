-- Every value depends only on its row's key, so the shards and the plain database agree.
CREATE TEMPORARY TABLE numbers (n INT PRIMARY KEY, a BIGINT, b BIGINT, c BIGINT);
INSERT INTO numbers WITH RECURSIVE few (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM few WHERE n < 599)
  SELECT n, CRC32(MD5(n)), CRC32(MD5(-n)), CRC32(SHA1(n))
  FROM (SELECT 600 * high.n + low.n + 1 AS n FROM few high, few low WHERE high.n * 4 <= {suppliers}) counted
  WHERE n <= 150 * {suppliers};
INSERT INTO region SELECT n - 1, CONCAT('region ', n - 1) FROM numbers WHERE n <= 5;
INSERT INTO nation SELECT n - 1, CONCAT('nation ', n - 1), n % 5 FROM numbers WHERE n <= 25;
INSERT INTO supplier SELECT * FROM (SELECT n AS s_suppkey, CONCAT('supplier ', n), n % 25, b % 1100000 / 100 - 1000,
  IF(c % 50 = 0, 'a customer has complaints', MD5(c)) FROM numbers WHERE n <= {suppliers}) made WHERE {s_suppkey};
INSERT INTO part SELECT * FROM (SELECT n AS p_partkey, CONCAT('colour', a % 92, ' shade', b % 18, ' part') AS name,
  CONCAT('brand ', a DIV 100 % 25), CONCAT('style', b DIV 100 % 6, ' finish', c % 5, ' metal', c DIV 5 % 5) AS type,
  1 + c DIV 100 % 50, CONCAT('box ', a DIV 10000 % 40) FROM numbers WHERE n <= 20 * {suppliers}) made WHERE {p_partkey};
INSERT INTO partsupp SELECT * FROM (SELECT 1 + (n - 1) DIV 4 AS ps_partkey,
  1 + ((n - 1) DIV 4 + (n - 1) % 4 * ({suppliers} DIV 4)) % {suppliers} AS supplier, 1 + a % 9999, 1 + b % 99900 / 100
  FROM numbers WHERE n <= 80 * {suppliers}) made WHERE {ps_partkey};
INSERT INTO customer SELECT * FROM (SELECT n AS c_custkey, CONCAT('customer ', n), a % 25, CONCAT(10 + a % 25, '-', b),
  c % 1100000 / 100 - 1000, CONCAT('segment ', b % 5) FROM numbers WHERE n <= 15 * {suppliers}) made WHERE {c_custkey};
INSERT INTO orders SELECT * FROM (SELECT n AS o_orderkey, 1 + a % (10 * {suppliers}), IF(b % 2400 < 1200, 'F', 'O'),
  c % 50000000 / 100, DATE '1992-01-01' + INTERVAL b % 2400 DAY, CONCAT(1 + c % 5, '-priority'),
  IF(a % 97 = 0, 'special requests', MD5(a)) FROM numbers) made WHERE {o_orderkey};
INSERT INTO lineitem SELECT l_orderkey, line, 1 + part, 1 + (part + y % 4 * ({suppliers} DIV 4)) % {suppliers},
  1 + y DIV 4 % 50, (1 + y DIV 4 % 50) * (900 + part % 1000), y DIV 200 % 11 / 100, y DIV 2200 % 9 / 100,
  IF(day < 1200, IF(z % 2, 'R', 'A'), 'N'), IF(day < 1200, 'F', 'O'), DATE '1992-01-02' + INTERVAL day + z % 121 DAY,
  DATE '1992-01-31' + INTERVAL day + z DIV 121 % 61 DAY,
  DATE '1992-01-03' + INTERVAL day + z % 121 + z DIV 10000 % 30 DAY, CONCAT('mode ', z DIV 1000000 % 7)
  FROM (SELECT n AS l_orderkey, line, b % 2400 AS day, CRC32(MD5(a + line)) % (20 * {suppliers}) AS part,
    CRC32(MD5(b + line)) AS y, CRC32(MD5(c + line)) AS z FROM numbers JOIN (SELECT 1 AS line UNION SELECT 2 UNION SELECT 3
    UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7) seven ON line <= 1 + a DIV 1000 % 7) made
  WHERE {l_orderkey};
ANALYZE TABLE region, nation, supplier, part, partsupp, customer, orders, lineitem;
