-- case: rows that have no values still count
-- phase: setup
create table nothing ();
alter table nothing replica identity full;
create table shrinks (v int);
alter table shrinks replica identity full;
create table grows ();
create table computed (one int generated always as (1) stored);
insert into nothing select from generate_series(1, 3);
insert into shrinks values (1), (2);
insert into grows default values;
insert into computed default values;
-- phase: changes
delete from nothing where ctid = '(0,1)';
alter table shrinks drop v;
insert into shrinks default values;
alter table grows add v int default 4;
insert into grows values (5);
insert into computed default values;
