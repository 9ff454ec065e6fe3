-- case: a composite gains, loses and renames fields
-- phase: setup
create type place as (a text, b text, c int);
create type chain as (a int, b int);
create table t (id int primary key, p place, ps place[]);
create table u (id int primary key, p place, c chain);
insert into t values (1, '(a,b,1)', array['(a,b,1)'::place]);
insert into u values (1, '(a,b,1)', '(1,2)');
-- phase: changes
insert into t values (2, '(a,b,2)', null);
alter type place add attribute d date;
insert into t values (3, '(a,b,3,2020-01-01)', null);
alter type place drop attribute b;
alter type place add attribute b int;
insert into u values (2, '(a,4,,5)', '(3,4)');
alter type chain rename attribute b to c;
alter type chain rename attribute a to b;
insert into u values (3, null, '(5,6)');
