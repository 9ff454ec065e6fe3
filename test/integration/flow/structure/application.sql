create extension citext;
create schema billing;
create type mood as enum ('calm', 'glad');
create type unused as enum ('a', 'c');
create type pair as (a int, b text);
create domain positive as int not null default 1 check (value > 0);
create sequence billing.numbers start 100 increment 5;
create function double(n int) returns int language sql immutable as 'select 2 * n';
create aggregate total (int) (sfunc = int4pl, stype = int);

create table people (
  id int generated always as identity primary key, email citext not null unique, name text collate "C", mood mood,
  level positive, twice int generated always as (id * 2) stored, boss int references people, place pair,
  seen timestamptz default now(), constraint named check (name <> '')
) with (fillfactor = 90);
create index people_by_name on people (lower(name)) where name is not null;
comment on table people is 'It''s who we know';
comment on column people.name is 'as written';
comment on index people_by_name is 'for search';
create statistics people_stats on name, mood from people;

create table orders (
  id bigserial, day date not null, person int not null references people on delete cascade, amount numeric(8, 2),
  primary key (id, day)
) partition by range (day);
create table orders_old partition of orders for values from (minvalue) to ('2025-01-01');
create table orders_rest partition of orders default;
create index on orders (person);
create table lines (id serial primary key, "order" bigint, day date, foreign key ("order", day) references orders);
create table events (id int, kind text, primary key (id, kind)) partition by list (kind);
create table events_a partition of events for values in ('a');

create table things (id int primary key, label text);
create table tools (weight int, primary key (id)) inherits (things);
create table billing.invoices (
  number int primary key default nextval('billing.numbers'), person int references people deferrable initially deferred,
  total int, place int, unique (place) deferrable initially deferred
);
create table rooms (id int primary key, taken int4range, exclude using gist (taken with &&));
create table journal (note text);
alter table journal replica identity full;

create function note() returns trigger language plpgsql as $$ begin insert into public.journal values (tg_name); return new; end $$;
create trigger ordinary after insert on people for each row execute function note();
create trigger always after insert on orders for each row execute function note();
alter table orders enable always trigger always;
create rule noted as on update to rooms do also insert into journal values ('room');
alter table rooms enable row level security;
create policy small on rooms using (id < 100);

create view names as select id, name from people;
create view short_names as select name from names where length(name) < 5;
create view per_person as select p.id, p.name, count(o.id) from people p left join orders o on o.person = p.id group by p.id;

insert into people (email, name, mood) select 'p' || n || '@example.org', 'name ' || n, 'calm' from generate_series(1, 20) n;
insert into orders (day, person, amount) select date '2024-12-01' + 3 * n, 1 + n % 20, n from generate_series(1, 200) n;
insert into lines ("order", day) select id, day from orders where id < 10;
insert into events values (1, 'a');
insert into things values (1, 'thing');
insert into tools values (2, 'tool', 5);
insert into billing.invoices (person, total, place) values (1, -1, 1), (2, 10, 2);
set constraints all immediate;
alter table billing.invoices add constraint positive check (total > 0) not valid;
insert into rooms values (1, '[1,5)'), (2, '[5,9)');
create materialized view billing.owed as select person, sum(total) from billing.invoices group by 1;
create unique index on billing.owed (person);
