-- case: an ALTER that computes or changes values leads to a copy
-- phase: setup
CREATE TABLE stamped (id INT PRIMARY KEY);
CREATE TABLE cut (id INT PRIMARY KEY, v VARCHAR(9), n INT, f DECIMAL(5,2));
CREATE TABLE rekeyed (a INT, b INT);
CREATE TABLE redone (id INT PRIMARY KEY, v INT);
CREATE TABLE recoded (id INT PRIMARY KEY, v VARCHAR(9)) CHARSET latin1;
INSERT INTO stamped VALUES (1);
INSERT INTO cut VALUES (1, 'too long', NULL, 1.55);
INSERT INTO rekeyed VALUES (1, 1), (1, 1);
INSERT INTO redone VALUES (1, 5);
INSERT INTO recoded VALUES (1, 'é');
-- phase: changes
SET sql_mode = '';
ALTER TABLE stamped ADD at DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6), ADD twice INT AS (id * 2);
ALTER TABLE cut MODIFY v VARCHAR(3), MODIFY n INT NOT NULL, MODIFY f INT;
ALTER TABLE rekeyed ADD id INT AUTO_INCREMENT PRIMARY KEY;
ALTER TABLE redone DROP v;
ALTER TABLE redone ADD v INT;
ALTER TABLE recoded CONVERT TO CHARACTER SET utf8mb4;
INSERT INTO recoded VALUES (2, '🍜');
DELETE FROM rekeyed WHERE id = 1;
