-- case: a cascade reaches a column that is computed from the key, and a child whose type is not its parent's
-- only: mariadb mysql-8.0
-- phase: setup
CREATE TABLE p (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE, kind ENUM('a', 'b') UNIQUE);
CREATE TABLE computed (id INT PRIMARY KEY, p INT, twice INT AS (p * 2) VIRTUAL, FOREIGN KEY (p) REFERENCES p (id) ON UPDATE CASCADE ON DELETE SET NULL);
CREATE TABLE trimmed (id INT PRIMARY KEY, code CHAR(9), FOREIGN KEY (code) REFERENCES p (code) ON UPDATE CASCADE);
CREATE TABLE labelled (id INT PRIMARY KEY, kind ENUM('x', 'y'), FOREIGN KEY (kind) REFERENCES p (kind) ON DELETE CASCADE);
INSERT INTO p VALUES (1, 'one', 'a'), (2, 'two', 'b');
INSERT INTO computed (id, p) VALUES (1, 1), (2, 2);
INSERT INTO trimmed VALUES (1, 'one');
INSERT INTO labelled VALUES (1, 'x'), (2, 'y');
-- phase: changes
UPDATE p SET id = 5, code = 'five ' WHERE id = 1;
DELETE FROM p WHERE id = 2;
