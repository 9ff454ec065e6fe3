-- case: a cascade reaches the children that spell their parent's key otherwise, and only those
-- only: mariadb mysql-8.0
-- phase: setup
CREATE TABLE words (word VARCHAR(9) PRIMARY KEY);
CREATE TABLE copied (id INT PRIMARY KEY, word VARCHAR(9), FOREIGN KEY (word) REFERENCES words (word) ON DELETE CASCADE);
CREATE TABLE streamed (id INT PRIMARY KEY, word VARCHAR(9), FOREIGN KEY (word) REFERENCES words (word) ON DELETE SET NULL);
CREATE TABLE names (name VARCHAR(9) PRIMARY KEY);
CREATE TABLE bare (id INT PRIMARY KEY, name VARCHAR(9), FOREIGN KEY (name) REFERENCES names (name) ON DELETE CASCADE);
CREATE TABLE tree (name VARCHAR(9) PRIMARY KEY, up VARCHAR(9), FOREIGN KEY (up) REFERENCES tree (name) ON DELETE CASCADE);
CREATE TABLE letters (l CHAR(2) PRIMARY KEY) COLLATE utf8mb4_turkish_ci;
CREATE TABLE uses (l CHAR(2), FOREIGN KEY (l) REFERENCES letters (l) ON DELETE CASCADE) COLLATE utf8mb4_turkish_ci;
INSERT INTO words VALUES ('cafe'), ('kept');
INSERT INTO copied VALUES (1, 'café'), (2, 'képt');
INSERT INTO names VALUES ('José');
INSERT INTO bare VALUES (1, 'jose');
INSERT INTO tree VALUES ('root', NULL), ('ñ', 'root'), ('leaf', 'n');
INSERT INTO letters VALUES ('ai'), ('aI');
INSERT INTO uses VALUES ('Ai'), ('AI');
-- phase: changes
INSERT INTO streamed VALUES (1, 'CAFÉ');
DELETE FROM words WHERE word = 'cafe';
DELETE FROM names;
DELETE FROM tree WHERE name = 'root';
DELETE FROM letters WHERE l = 'ai';
-- phase: expect
-- query: SELECT (SELECT word FROM copied), (SELECT count(word) FROM streamed), (SELECT l FROM uses)
-- row: képt|0|AI
