-- case: older rows get the default that MariaDB gave them, which is not always the one beside the column
-- only: mariadb
-- phase: setup
CREATE TABLE overruled (id INT PRIMARY KEY);
CREATE TABLE emptied (id INT PRIMARY KEY);
INSERT INTO overruled VALUES (1);
INSERT INTO emptied VALUES (1);
-- phase: changes
ALTER TABLE overruled ADD c INT DEFAULT 1, ALTER c SET DEFAULT 5;
SET sql_mode = 'EMPTY_STRING_IS_NULL';
ALTER TABLE emptied ADD c VARCHAR(3) DEFAULT '';
