-- case: tables that are created, traded, dropped and made again end up as the source has them
-- phase: setup
CREATE TABLE a (id INT PRIMARY KEY, v CHAR(3));
CREATE TABLE b (id INT PRIMARY KEY, v CHAR(3));
CREATE TABLE again (id INT PRIMARY KEY, v INT);
INSERT INTO a VALUES (1, 'a');
INSERT INTO b VALUES (2, 'b');
INSERT INTO again VALUES (1, 1), (2, 2);
-- phase: changes
RENAME TABLE a TO spare, b TO a, spare TO b;
INSERT INTO a VALUES (3, 'a');
DROP TABLE again;
CREATE TABLE again (id INT PRIMARY KEY, v INT);
INSERT INTO again VALUES (2, 20);
CREATE TABLE made AS SELECT * FROM a;
ALTER TABLE made ADD w INT, RENAME TO Kept;
CREATE TEMPORARY TABLE b (x INT);
TRUNCATE b;
DROP TABLE b;
CREATE VIEW seen AS SELECT 1 AS one;
CREATE TRIGGER doubled AFTER INSERT ON a FOR EACH ROW INSERT INTO again VALUES (NEW.id, 0);
INSERT INTO a VALUES (4, 'a');
