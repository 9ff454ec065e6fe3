-- case: compressed transactions are unpacked, and an index on an expression adds no column
-- only: mysql
-- copies: none
-- phase: setup
CREATE TABLE docs (id INT PRIMARY KEY, body LONGTEXT, INDEX ((id + 1)));
-- phase: changes
SET binlog_transaction_compression = ON;
START TRANSACTION;
INSERT INTO docs WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 900) SELECT i, REPEAT(SHA2(i, 256), 20) FROM n;
SAVEPOINT s;
UPDATE docs SET body = REPEAT('long ', 100000) WHERE id = 1;
COMMIT;
DELETE FROM docs WHERE id > 500;
