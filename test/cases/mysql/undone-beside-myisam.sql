-- case: rows that the binlog keeps although a savepoint undid them never show, and a MyISAM table is followed
-- only: mariadb
-- copies: none
-- phase: setup
CREATE TABLE safe (id INT PRIMARY KEY) ENGINE = InnoDB;
CREATE TABLE plain (id INT) ENGINE = MyISAM;
-- phase: changes
START TRANSACTION;
INSERT INTO safe VALUES (1);
SAVEPOINT `one`;
INSERT INTO safe VALUES (2);
SAVEPOINT two;
INSERT INTO plain VALUES (1);
INSERT INTO safe VALUES (3);
ROLLBACK TO two;
INSERT INTO safe VALUES (4);
COMMIT;
START TRANSACTION;
INSERT INTO safe VALUES (5);
INSERT INTO plain VALUES (2);
ROLLBACK;
