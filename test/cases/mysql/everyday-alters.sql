-- case: columns that are added, moved, traded, widened and dropped are followed without a copy
-- copies: none
-- phase: setup
CREATE TABLE `odd``name` (id INT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY, a VARCHAR(5), b VARCHAR(5), gone INT, e ENUM('x', 'y'), price DECIMAL(5,1));
INSERT INTO `odd``name` VALUES (1, 'a', 'b', 0, 'y', 1.5);
-- phase: changes
ALTER TABLE `odd``name` ADD first_ BOOLEAN NOT NULL DEFAULT TRUE FIRST, ADD (n DECIMAL(6,2) DEFAULT -1.5, t TEXT NOT NULL), ADD INDEX (a), DROP gone;
ALTER TABLE `odd``name` CHANGE a b VARCHAR(5), CHANGE b a VARCHAR(50) COMMENT 'it''s, (odd' AFTER id; -- trailing
ALTER TABLE `odd``name` MODIFY e ENUM('w', 'y', 'x') /* first */, MODIFY price DECIMAL(9,3), ALTER n SET DEFAULT 3;
ALTER TABLE `odd``name` ADD s ENUM('p', 'q') NOT NULL, ADD l VARCHAR(9) CHARACTER SET latin1 DEFAULT 'a\\b', ADD d DATE DEFAULT '2024-02-29', ADD ts TIMESTAMP(3) NULL, ADD j JSON;
CREATE INDEX by_n ON `odd``name` (n);
SET sql_mode = 'ANSI_QUOTES';
ALTER TABLE "odd`name" RENAME COLUMN "t" TO "the text";
INSERT INTO "odd`name" (a, b, e, "the text", l) VALUES ('A', 'B', 'w', 'é', 'ü');
OPTIMIZE TABLE "odd`name";
-- phase: expect
-- query: SELECT id, a, b, e, price, n, s, l FROM "odd`name" ORDER BY id
-- row: 1|b|a|y|1.500|-1.50|p|a\b
-- row: 2|A|B|w||3.00|p|ü
