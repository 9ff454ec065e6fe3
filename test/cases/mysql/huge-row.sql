-- case: a row that takes several packets of the protocol
-- only: mysql
-- phase: setup
CREATE TABLE files (id INT PRIMARY KEY, body LONGTEXT);
-- phase: changes
INSERT INTO files VALUES (1, REPEAT('0123456789abcdef', 1100000)), (2, 'after');
