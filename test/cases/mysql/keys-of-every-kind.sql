-- case: rows are found without a key, by a unique key, and by keys that change only their case or trade places
-- copies: none
-- phase: setup
CREATE TABLE bare (n INT, f FLOAT, t TEXT, j JSON);
CREATE TABLE uniq (maybe INT UNIQUE, code VARCHAR(9) NOT NULL, UNIQUE KEY (code));
CREATE TABLE prefixed (b BLOB, n INT, PRIMARY KEY (n, b(4)));
CREATE TABLE derived (id INT PRIMARY KEY, v INT AS (id + 1) VIRTUAL, s INT AS (id + 2) STORED, hidden INT INVISIBLE DEFAULT 4);
INSERT INTO bare VALUES (1, 0.1, 'x', '[1]'), (1, 0.1, 'x', '[1]'), (NULL, 16777217, NULL, NULL);
INSERT INTO uniq VALUES (1, 'a'), (2, 'b');
INSERT INTO prefixed VALUES ('long value', 1);
INSERT INTO derived (id) VALUES (1);
-- phase: changes
DELETE FROM bare WHERE n = 1 LIMIT 1;
UPDATE bare SET t = 'y' WHERE n IS NULL;
UPDATE uniq SET code = 'A' WHERE code = 'a';
INSERT INTO uniq VALUES (3, 'b') ON DUPLICATE KEY UPDATE code = 'c';
UPDATE prefixed SET b = 'long other';
INSERT INTO derived (id) VALUES (2);
UPDATE derived SET id = 7 WHERE id = 1;
