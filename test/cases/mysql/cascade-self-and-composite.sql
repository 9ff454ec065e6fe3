-- case: cascades follow a tree in one table, a composite key, and a text key that is compared without case
-- only: mariadb mysql-8.0
-- copies: none
-- phase: setup
CREATE TABLE nodes (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES nodes (id) ON DELETE CASCADE);
INSERT INTO nodes VALUES (1, 1), (2, 1), (3, 2), (4, 3), (5, NULL), (6, 5);
CREATE TABLE lands (code VARCHAR(4) PRIMARY KEY);
CREATE TABLE towns (land VARCHAR(4), n INT, PRIMARY KEY (land, n), FOREIGN KEY (land) REFERENCES lands (code) ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE roads (id INT PRIMARY KEY, land VARCHAR(4), n INT, FOREIGN KEY (land, n) REFERENCES towns (land, n) ON UPDATE CASCADE ON DELETE SET NULL);
CREATE TABLE spots (land VARCHAR(4), n INT, PRIMARY KEY (land, n));
CREATE TABLE signs (id INT PRIMARY KEY, land VARCHAR(4), n INT, FOREIGN KEY (land, n) REFERENCES spots (land, n) ON UPDATE CASCADE);
INSERT INTO spots VALUES ('de', 1), ('日本', 1);
INSERT INTO signs VALUES (1, 'DE', 1), (2, '日本', 1);
INSERT INTO lands VALUES ('de'), ('fr'), ('o''\\');
INSERT INTO towns VALUES ('DE', 1), ('de', 2), ('Fr', 1), ('o''\\', 1);
INSERT INTO roads VALUES (1, 'de', 1), (2, 'DE', 2), (3, 'fr', 1), (4, 'fr', NULL);
-- phase: changes
UPDATE spots SET n = 7;
DELETE FROM nodes WHERE id = 1;
UPDATE lands SET code = 'ger' WHERE code = 'de';
DELETE FROM lands WHERE code <> 'ger';
-- phase: expect
-- query: SELECT string_agg(id::text, ' ' ORDER BY id) FROM nodes
-- row: 5 6
