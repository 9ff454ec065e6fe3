-- case: keys that are equal though their text differs, and keys of unusual types
-- phase: setup
create type pair as (a int, b text);
create table nums (k numeric primary key, v int);
create table spans (k interval primary key, v int);
create table floats (k float8 primary key, v int);
create table odd (a int[], p pair, j jsonb, b bytea, v int, primary key (a, p, j, b));
insert into nums values (1.0, 1), (2, 2);
insert into spans values ('1 day', 1);
insert into floats values (0, 1), ('NaN', 2);
insert into odd values ('{1,NULL}', '(1,)', '{"a": 1}', '\x00', 1), ('{}', '(,)', 'null', '', 2);
-- phase: changes
update nums set k = 1.00 where k = 1;
delete from nums where k = 2;
insert into nums values (2.000, 3);
update nums set k = 2 where k = 2;
update spans set k = '24 hours';
update floats set k = '-0' where k = 0;
update floats set v = 3 where k = 'NaN';
update odd set v = 5 where v = 1;
delete from odd where v = 2;
