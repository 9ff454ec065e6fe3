-- case: types are renamed, and gain a label and columns under the new name
-- phase: setup
create type mood as enum ('ok', 'bad');
create domain code as text check (value <> '');
create table t (id int primary key, m mood, c code);
create table u (id int primary key, m mood[]);
insert into t values (1, 'ok', 'a');
insert into u values (1, '{bad}');
-- phase: changes
alter type mood rename to feeling;
alter domain code rename to tag;
alter type feeling add value 'new';
alter type feeling rename value 'bad' to 'poor';
alter table t add c2 tag, add m2 feeling;
insert into t values (2, 'new', 'b', 'c', 'new');
insert into u values (2, '{new,poor}');
