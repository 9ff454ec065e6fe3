-- case: a new label is used at once, in a column, an array and a domain, with no new copy
-- events: 3
-- phase: setup
create type mood as enum ('ok');
create domain feeling as mood;
create table t (id int primary key, m mood, ms mood[], f feeling);
insert into t values (1, 'ok', '{ok}', 'ok'), (9, 'ok', null, null);
-- phase: changes
alter type mood add value 'it''s "odd", \ (very)' before 'ok';
insert into t values (2, 'it''s "odd", \ (very)', array['it''s "odd", \ (very)', null]::mood[], 'ok');
alter type mood add value 'last';
update t set m = 'last', f = 'last' where id = 1;
delete from t where id = 9;
