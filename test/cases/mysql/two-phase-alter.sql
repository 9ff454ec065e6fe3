-- case: an ALTER that MariaDB logs at its start and at its end takes effect once, and one that fails has none
-- only: mariadb
-- copies: none
-- phase: setup
CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT);
INSERT INTO t VALUES (1, 1, 2), (2, 1, 3);
-- phase: changes
SET binlog_alter_two_phase = ON;
ALTER TABLE t ADD c INT DEFAULT 4, CHANGE a b INT, CHANGE b a INT, FORCE;
-- settle
BEGIN NOT ATOMIC DECLARE CONTINUE HANDLER FOR 1062 BEGIN END; ALTER TABLE t DROP c, ADD UNIQUE (b); END;
INSERT INTO t VALUES (3, 1, 1, 1);
