-- case: statements that look harmless but change rows lead to a copy, and those that only look harmful change nothing
-- only: mariadb mysql mysql-8.0
-- phase: setup
CREATE TABLE lax (id INT PRIMARY KEY);
CREATE TABLE commented (id INT PRIMARY KEY);
CREATE TABLE hidden (id INT PRIMARY KEY);
CREATE TABLE padded (id INT PRIMARY KEY, c CHAR(5));
CREATE TABLE computed (id INT PRIMARY KEY, price DECIMAL(5,1), label VARCHAR(20) AS (CONCAT(price, '')) STORED);
CREATE TABLE listed (id INT PRIMARY KEY) PARTITION BY LIST (id) (PARTITION a VALUES IN (1, 2), PARTITION b VALUES IN (3));
CREATE TABLE `2024` (id INT PRIMARY KEY);
CREATE TABLE twins (id INT PRIMARY KEY, e ENUM('e', 'b'));
CREATE TABLE recoded (id INT PRIMARY KEY);
INSERT INTO twins VALUES (1, 'e');
INSERT INTO recoded VALUES (1);
INSERT INTO lax VALUES (1);
INSERT INTO commented VALUES (1);
INSERT INTO hidden VALUES (1);
INSERT INTO padded VALUES (1, 'a');
INSERT INTO computed (id, price) VALUES (1, 1.5);
INSERT INTO listed VALUES (1), (2), (3);
INSERT INTO `2024` VALUES (1);
-- phase: changes
ALTER TABLE commented ADD c INT /*M! DEFAULT 5 */, ADD d INT /*!80000 DEFAULT 7 */;
ALTER TABLE computed MODIFY price DECIMAL(9,3);
ALTER TABLE listed REORGANIZE PARTITION a INTO (PARTITION a VALUES IN (1));
SET @text = CONCAT('TRUNCATE ', DATABASE(), '.2024');
PREPARE emptying FROM @text;
EXECUTE emptying;
SET sql_mode = '';
ALTER TABLE lax ADD t TEXT DEFAULT '', ADD b BLOB DEFAULT '';
ALTER TABLE twins MODIFY e ENUM('é', 'e', 'b');
SET character_set_connection = latin1;
ALTER TABLE recoded ADD v VARCHAR(3) DEFAULT 'Ж';
SET sql_mode = 'PAD_CHAR_TO_FULL_LENGTH';
ALTER TABLE padded MODIFY c VARCHAR(9);
SET binlog_format = STATEMENT;
CREATE TEMPORARY TABLE hidden (id INT);
TRUNCATE hidden;
DROP TABLE hidden;
