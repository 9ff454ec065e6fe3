-- case: a cascade of more rows than delivery reads at once arrives whole
-- only: mariadb
-- copies: none
-- phase: setup
CREATE TABLE tenants (id INT PRIMARY KEY);
CREATE TABLE users (id INT PRIMARY KEY, tenant INT, FOREIGN KEY (tenant) REFERENCES tenants (id) ON DELETE CASCADE);
CREATE TABLE keys_ (id INT PRIMARY KEY, usr INT, FOREIGN KEY (usr) REFERENCES users (id) ON DELETE SET NULL);
INSERT INTO tenants VALUES (0), (1);
INSERT INTO users SELECT seq, seq > 10 FROM seq_1_to_21000;
INSERT INTO keys_ SELECT seq, seq FROM seq_5_to_21000_step_1000;
-- phase: changes
DELETE FROM tenants WHERE id = 1;
-- phase: expect
-- query: SELECT (SELECT count(*) FROM users), count(usr) FROM keys_
-- row: 10|1
