CREATE TABLE readings (sensor BIGINT, taken_at DATETIME, celsius DECIMAL(4, 1) NOT NULL, PRIMARY KEY (sensor, taken_at));
