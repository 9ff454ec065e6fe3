-- case: MariaDB's own types, compressed columns and events, long unique keys and sequences
-- only: mariadb
-- copies: none
-- phase: setup
CREATE TABLE hosts (id UUID PRIMARY KEY, six INET6, four INET4, packed TEXT COMPRESSED, short VARCHAR(255) COMPRESSED CHARSET latin1, place POINT, url TEXT, UNIQUE (url));
CREATE SEQUENCE numbers;
INSERT INTO hosts (id, six, four) VALUES ('123e4567-e89b-12d3-a456-426655440000', '::ffff:1.2.3.4', '10.0.0.0');
-- phase: changes
SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10;
INSERT INTO hosts VALUES ('f81d4fae-7dec-41d0-a765-00a0c91e6b00', '2001:db8::', '0.0.0.0', REPEAT('pack ', 999), REPEAT('é', 255), POINT(1, 2), 'a'), (UUID(), '::', NULL, '', 'x', NULL, 'b');
UPDATE hosts SET six = '1:0:0:2:0:0:0:3' WHERE url IS NULL;
ALTER TABLE hosts ADD COLUMN IF NOT EXISTS n INT DEFAULT 3;
SELECT NEXTVAL(numbers);
SET GLOBAL log_bin_compress = OFF;
-- phase: expect
-- query: SELECT id, six, four FROM hosts WHERE four IS NOT NULL ORDER BY id
-- row: 123e4567-e89b-12d3-a456-426655440000|1:0:0:2::3|10.0.0.0
-- row: f81d4fae-7dec-41d0-a765-00a0c91e6b00|2001:db8::|0.0.0.0
