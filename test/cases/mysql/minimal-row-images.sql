-- case: a session that logs only the changed columns loses nothing
-- phase: setup
CREATE TABLE edited (id INT PRIMARY KEY, a INT, b TEXT);
CREATE TABLE filled (id INT PRIMARY KEY, a INT DEFAULT 7);
INSERT INTO edited VALUES (1, 1, 'one'), (2, 2, 'two'), (3, 3, 'three');
-- phase: changes
SET binlog_row_image = MINIMAL;
UPDATE edited SET a = NULL WHERE id = 1;
UPDATE edited SET id = 9 WHERE id = 2;
DELETE FROM edited WHERE id = 3;
INSERT INTO filled (id) VALUES (1);
