-- case: a foreign key that exists only for a while, and one whose parent is renamed, still have their effect
-- phase: setup
CREATE TABLE a (id INT PRIMARY KEY);
CREATE TABLE b (id INT PRIMARY KEY, a INT);
CREATE TABLE c (id INT PRIMARY KEY, a INT, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE);
INSERT INTO a VALUES (1), (2), (3);
INSERT INTO b VALUES (1, 1), (2, 2);
INSERT INTO c VALUES (1, 1), (2, 2), (3, 3);
-- phase: changes
ALTER TABLE b ADD CONSTRAINT link FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE;
DELETE FROM a WHERE id = 1;
ALTER TABLE b DROP FOREIGN KEY link;
RENAME TABLE a TO z;
DELETE FROM z WHERE id = 2;
