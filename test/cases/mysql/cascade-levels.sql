-- case: cascades go through several levels, also where a key is used again in the same transaction
-- only: mariadb mysql-8.0
-- copies: none
-- phase: setup
CREATE TABLE orders (id INT PRIMARY KEY);
CREATE TABLE items (id INT PRIMARY KEY, ord INT, FOREIGN KEY (ord) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE tags (item INT, tag VARCHAR(9), FOREIGN KEY (item) REFERENCES items (id) ON DELETE CASCADE);
CREATE TABLE refunds (id INT PRIMARY KEY, item INT, FOREIGN KEY (item) REFERENCES items (id) ON DELETE SET NULL);
INSERT INTO orders VALUES (1), (2), (3), (4);
INSERT INTO items VALUES (10, 1), (11, 1), (20, 2), (30, 3), (40, 4);
INSERT INTO tags VALUES (10, 'a'), (10, 'a'), (11, 'b'), (20, 'c'), (30, 'd'), (40, 'e');
INSERT INTO refunds VALUES (1, 10), (2, 20);
-- phase: changes
START TRANSACTION;
INSERT INTO items VALUES (12, 1);
INSERT INTO tags VALUES (12, 'new');
UPDATE items SET ord = 2 WHERE id = 11;
REPLACE INTO orders VALUES (1);
INSERT INTO items VALUES (10, 1);
INSERT INTO tags VALUES (10, 'a');
UPDATE orders SET id = 5 WHERE id = 3;
DELETE FROM orders WHERE id = 5;
COMMIT;
SET foreign_key_checks = 0;
DELETE FROM orders WHERE id = 4;
SET foreign_key_checks = 1;
-- phase: expect
-- query: SELECT string_agg(item || tag, ' ' ORDER BY item) FROM tags
-- row: 10a 11b 20c 40e
