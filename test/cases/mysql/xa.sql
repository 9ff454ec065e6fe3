-- case: an XA transaction arrives at its commit, and never if it is rolled back after it was prepared
-- copies: none
-- phase: setup
CREATE TABLE ledger (id INT PRIMARY KEY);
-- phase: changes
XA START 'kept', 'branch';
INSERT INTO ledger VALUES (1);
XA END 'kept', 'branch';
XA PREPARE 'kept', 'branch';
XA COMMIT 'kept', 'branch';
XA START 'undone';
INSERT INTO ledger VALUES (2);
XA END 'undone';
XA PREPARE 'undone';
XA ROLLBACK 'undone';
XA START 'quick';
INSERT INTO ledger VALUES (3);
XA END 'quick';
XA COMMIT 'quick' ONE PHASE;
