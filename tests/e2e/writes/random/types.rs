//! The column types of both servers, with their boundary values.

use shardcat_testbed::Flavor;
use shardcat_tests::install;

/// A server converts between the types of one family without regard to their printed form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Integer,
    Decimal,
    Float,
    Text,
    Binary,
    Temporal,
    /// Converts only to its own type in that way.
    Other,
}

pub struct Type {
    /// Also the name of a column of this type.
    pub name: &'static str,
    pub sql: &'static str,
    pub family: Family,
    /// The only server that has the type, if the other lacks it.
    flavor: Option<Flavor>,
    /// Whether a column of this type can be a unique key or a shard key.
    pub is_indexable: bool,
    valid: &'static str,
    invalid: &'static str,
}

/// `valid` and `invalid` are lists of SQL values, separated by ` | `.
const fn define_type(
    name: &'static str,
    sql: &'static str,
    family: Family,
    valid: &'static str,
    invalid: &'static str,
) -> Type {
    Type { name, sql, family, flavor: None, is_indexable: true, valid, invalid }
}

impl Type {
    const fn without_index(self) -> Self {
        Self { is_indexable: false, ..self }
    }

    const fn only_on_mariadb(self) -> Self {
        Self { flavor: Some(Flavor::MariaDb), ..self }
    }

    /// The values that strict mode stores, perhaps after rounding. The first is a constant that can be a default.
    pub fn list_valid_values(&self) -> Vec<&'static str> {
        self.valid.split(" | ").collect()
    }

    /// The values that strict mode rejects.
    pub fn list_invalid_values(&self) -> Vec<&'static str> {
        self.invalid.split(" | ").collect()
    }
}

/// The types of the server under test.
pub fn list_types() -> Vec<&'static Type> {
    TYPES.iter().filter(|kind| kind.flavor.is_none_or(|flavor| flavor == install().flavor)).collect()
}

use Family::{Binary, Decimal, Float, Integer, Other, Temporal, Text};

const WORDS: &str = r"'a' | '' | 'A' | 'a ' | 'it''s' | 'x\\y' | 'zé' | '10' | '中' | '😀' | 'ß' | 'ss'";
const BYTES: &str = "x'61' | x'' | x'00' | x'0000' | x'275c' | x'ff' | x'6120' | x'c3a9'";
const LONG_VALUE: &str = "REPEAT('x', 70000)";
const NOT_A_SHAPE: &str = "'x'";

#[rustfmt::skip]
static TYPES: [Type; 48] = [
    define_type("c_tinyint", "TINYINT", Integer, "1 | -128 | 0 | 127 | 2.5 | '7'", "128 | -129 | 'x'"),
    define_type("c_varchar", "VARCHAR(6) COLLATE utf8mb4_general_ci", Text, WORDS, "'too long a text'"),
    define_type("c_float", "FLOAT", Float, "0.1 | 1.0000001e0 | 1.0000002e0 | -3.4e38 | 16777217 | 1.2e-38", "1e39"),
    define_type("c_timestamp", "TIMESTAMP(6)", Temporal,
        "'2024-02-29 12:00:00' | '1970-01-02 00:00:01' | '2038-01-18 03:14:07.999999' | '2023-10-29 01:30:00.5' | NOW(6)",
        "'1969-01-01 00:00:00' | '2024-13-01'"),
    define_type("c_enum", "ENUM('new', '2', 'Done', '') COLLATE utf8mb4_bin", Other, "'new' | '2' | 'Done' | '' | 1 | 3", "'other' | 9"),
    define_type("c_blob", "BLOB", Binary, "x'' | x'00' | x'275c1a0d0a' | REPEAT(x'ff00', 300)", LONG_VALUE).without_index(),
    define_type("c_json", "JSON", Other,
        r#"'{}' | 'null' | '[1, 2.5, "é", null]' | '{"b": {"a": 18446744073709551615}, "a": 1e300}' | '"it''s"' | JSON_OBJECT('price', 10.50)"#,
        "'{'").without_index(),
    define_type("c_decimal", "DECIMAL(10,2)", Decimal, "1 | -99999999.99 | 0 | 0.005 | 2.25 | 99999999.99", "100000000 | 'x'"),

    define_type("c_ubigint", "BIGINT UNSIGNED", Integer, "7 | 0 | 9223372036854775808 | 18446744073709551615", "-1 | 18446744073709551616"),
    define_type("c_char", "CHAR(5) COLLATE utf8mb4_bin", Text, WORDS, "'too long a text'"),
    define_type("c_double", "DOUBLE", Float, "0.25 | 0.1e0 | -1.7976931348623157e308 | 5e-324 | 0.30000000000000004e0 | 9007199254740993", "'x'"),
    define_type("c_date", "DATE", Temporal, "'2024-02-29' | '1000-01-01' | '9999-12-31' | 20240301", "'2023-02-30' | '0000-00-00' | '2024-00-10' | 'x'"),
    define_type("c_set", "SET('z', 'a', 'm')", Other, "'z' | '' | 'a' | 'm,z' | 'a,m' | 7", "'q' | 'a,q'"),
    define_type("c_varbinary", "VARBINARY(4)", Binary, BYTES, "x'0102030405'"),
    define_type("c_point", "POINT", Other, "POINT(0, 0) | POINT(-1.5, 1e300) | ST_GeomFromText('POINT(1 2)', 4326)", NOT_A_SHAPE).without_index(),
    define_type("c_uuid", "UUID", Other,
        "'123e4567-e89b-12d3-a456-426655440000' | '00000000-0000-0000-0000-000000000000' | 'f47ac10b-58cc-4372-a567-0e02b2c3d479'",
        "'x'").only_on_mariadb(),

    define_type("c_bigint", "BIGINT", Integer, "1 | -9223372036854775808 | 9223372036854775807 | 9007199254740993", "9223372036854775808"),
    define_type("c_latin1", "VARCHAR(6) COLLATE latin1_swedish_ci", Text, "'a' | 'å' | 'Å' | 'z' | '€' | ''", "'中'"),
    define_type("c_double_scaled", "DOUBLE(10,2)", Other, "1.25 | 0 | -99999999.99 | 0.005 | 1.1", "100000000"),
    define_type("c_datetime", "DATETIME(3)", Temporal,
        "'2024-01-01 00:00:00' | '1000-01-01 00:00:00' | '9999-12-31 23:59:59.999' | '2024-03-01 12:30:59.9996' | NOW()",
        "'2023-02-30 01:02:03' | '0000-00-00 00:00:00' | 'x'"),
    define_type("c_bit", "BIT(9)", Other, "1 | 0 | 39 | 92 | 511 | b'100000000'", "512"),
    define_type("c_text", "TEXT", Text, r"'' | 'a ' | 'it''s \\ 😀' | REPEAT('é', 400)", LONG_VALUE).without_index(),
    define_type("c_geometry", "GEOMETRY", Other, "POINT(1, 2) | ST_GeomFromText('LINESTRING(0 0, 1 1)')", NOT_A_SHAPE).without_index(),
    define_type("c_inet6", "INET6", Other, "'::1' | '::' | '2001:db8::ff00:42:8329' | '::ffff:192.0.2.1'", "'x'").only_on_mariadb(),

    define_type("c_zerofill", "INT(5) UNSIGNED ZEROFILL", Other, "7 | 0 | 4294967295 | 12345", "-1"),
    define_type("c_gbk", "VARCHAR(6) COLLATE gbk_chinese_ci", Text, "'a' | '乗' | '张' | '中文' | ''", "'😀'"),
    define_type("c_wide_decimal", "DECIMAL(65,30)", Decimal,
        "1 | -0.000000000000000000000000000001 | 99999999999999999999999999999999999.999999999999999999999999999999", "1e40"),
    define_type("c_time", "TIME(2)", Other, "'09:00:00' | '-838:59:59' | '838:59:59' | '-00:00:00.5' | '00:00:00' | '1 02:03:04.567'", "'839:00:00'"),
    define_type("c_binary", "BINARY(3)", Binary, BYTES, "x'01020304'"),
    define_type("c_longtext", "LONGTEXT COLLATE utf8mb4_bin", Text, "'' | 'A' | REPEAT('😀', 900)", "x'ff'").without_index(),
    define_type("c_linestring", "LINESTRING", Other, "ST_GeomFromText('LINESTRING(0 0, 1.5 -1)')", NOT_A_SHAPE).without_index(),
    define_type("c_inet4", "INET4", Other, "'192.0.2.1' | '0.0.0.0' | '255.255.255.255'", "'x'").only_on_mariadb(),

    define_type("c_mediumint", "MEDIUMINT", Integer, "1 | -8388608 | 8388607 | 0", "8388608"),
    define_type("c_utf16", "VARCHAR(6) COLLATE utf16_unicode_ci", Text, WORDS, "'too long a text'"),
    define_type("c_year", "YEAR", Other, "2000 | 0 | 1901 | 2155 | '0' | 69", "1900 | 2156"),
    define_type("c_bit64", "BIT(64)", Other, "1 | 0 | 18446744073709551615 | 9007199254740993", "x'010203040506070809'"),
    define_type("c_tinyblob", "TINYBLOB", Binary, BYTES, LONG_VALUE).without_index(),
    define_type("c_mediumtext", "MEDIUMTEXT COLLATE latin1_bin", Text, "'' | 'å€' | REPEAT('ÿ', 300)", "'中'").without_index(),
    define_type("c_polygon", "POLYGON", Other, "ST_GeomFromText('POLYGON((0 0, 1 0, 1 1, 0 0))')", NOT_A_SHAPE).without_index(),
    define_type("c_multipoint", "MULTIPOINT", Other, "ST_GeomFromText('MULTIPOINT(0 0, 1 2)')", NOT_A_SHAPE).without_index(),

    define_type("c_usmallint", "SMALLINT UNSIGNED", Integer, "1 | 0 | 65535 | TRUE", "-1 | 65536"),
    define_type("c_timestamp0", "TIMESTAMP", Temporal, "'2001-02-03 04:05:06' | '2038-01-18 00:00:00' | '2024-01-01 23:59:59.6'", "'0000-00-00 00:00:00' | 'x'"),
    define_type("c_tinytext", "TINYTEXT COLLATE utf8mb4_unicode_ci", Text, WORDS, LONG_VALUE).without_index(),
    define_type("c_mediumblob", "MEDIUMBLOB", Binary, BYTES, "NULL").without_index(),
    define_type("c_longblob", "LONGBLOB", Binary, "x'' | REPEAT(x'00ff27', 1000)", "NULL").without_index(),
    define_type("c_multilinestring", "MULTILINESTRING", Other, "ST_GeomFromText('MULTILINESTRING((0 0, 1 1), (2 2, 3 3))')", NOT_A_SHAPE).without_index(),
    define_type("c_multipolygon", "MULTIPOLYGON", Other, "ST_GeomFromText('MULTIPOLYGON(((0 0, 1 0, 1 1, 0 0)))')", NOT_A_SHAPE).without_index(),
    define_type("c_collection", "GEOMETRYCOLLECTION", Other, "ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 1))')", NOT_A_SHAPE).without_index(),
];
