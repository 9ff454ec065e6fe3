-- case: older rows get the default that MariaDB gave them, which is not always the one beside the column
-- only: mariadb
-- phase: setup
CREATE TABLE overruled (id INT PRIMARY KEY);
CREATE TABLE emptied (id INT PRIMARY KEY);
CREATE TABLE stamped (id INT PRIMARY KEY, at TIMESTAMP NULL);
INSERT INTO stamped VALUES (1, NULL);
INSERT INTO overruled VALUES (1);
INSERT INTO emptied VALUES (1);
-- phase: changes
ALTER TABLE overruled ADD c INT DEFAULT 1, ALTER c SET DEFAULT 5;
SET explicit_defaults_for_timestamp = OFF;
ALTER TABLE stamped MODIFY at TIMESTAMP DEFAULT '2020-01-01 00:00:00';
SET sql_mode = 'EMPTY_STRING_IS_NULL';
ALTER TABLE emptied ADD c VARCHAR(3) DEFAULT '';
