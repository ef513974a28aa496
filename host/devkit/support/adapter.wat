;; WASI preview 1 for C and Go plugins. The host grants nothing, so only printing leaves the component.
;;
;; The stock adapter does not suit Go. Its runtime refuses to start on the host's clock, which reads zero, and its
;; collector reads the clock while the host allocates, when a component may not call out.
(module
  (import "env" "memory" (memory 0))
  (import "wasi:cli/stderr@0.2.0" "get-stderr" (func $get_stderr (result i32)))
  (import "wasi:io/streams@0.2.0" "[method]output-stream.blocking-write-and-flush"
    (func $write (param $stream i32) (param $bytes i32) (param $length i32) (param $answer i32)))

  (global $stderr (mut i32) (i32.const 0))
  (global $nanoseconds (mut i64) (i64.const 0))

  (func (export "fd_write") (param $file i32) (param $parts i32) (param $count i32) (param $written i32) (result i32)
    (local $total i32) (local $length i32) (local $saved_0 i64) (local $saved_8 i64)
    (if (i32.gt_u (local.get $file) (i32.const 2)) (then (return (i32.const 8))))
    (if (i32.eqz (global.get $stderr)) (then (global.set $stderr (call $get_stderr))))
    ;; The answer needs room, and an adapter has no memory of its own: it borrows the first 16 bytes.
    (local.set $saved_0 (i64.load (i32.const 0)))
    (local.set $saved_8 (i64.load (i32.const 8)))
    (loop $next
      (if (local.get $count)
        (then
          (local.set $length (i32.load offset=4 (local.get $parts)))
          (call $write (global.get $stderr) (i32.load (local.get $parts)) (local.get $length) (i32.const 0))
          (local.set $total (i32.add (local.get $total) (local.get $length)))
          (local.set $parts (i32.add (local.get $parts) (i32.const 8)))
          (local.set $count (i32.sub (local.get $count) (i32.const 1)))
          (br $next))))
    (i64.store (i32.const 0) (local.get $saved_0))
    (i64.store (i32.const 8) (local.get $saved_8))
    (i32.store (local.get $written) (local.get $total))
    (i32.const 0))

  ;; Time passes only by being read, a microsecond each time, and by sleeping.
  (func $pass (param $time i64)
    (global.set $nanoseconds (i64.add (global.get $nanoseconds) (local.get $time))))
  (func (export "clock_time_get") (param i32 i64) (param $time i32) (result i32)
    (call $pass (i64.const 1000))
    (i64.store (local.get $time) (global.get $nanoseconds))
    (i32.const 0))
  (func (export "clock_res_get") (param i32) (param $resolution i32) (result i32)
    (i64.store (local.get $resolution) (i64.const 1000))
    (i32.const 0))
  (func (export "poll_oneoff") (param $subscription i32) (param i32 i32) (param $events i32) (result i32)
    (if (i32.eqz (i32.load8_u offset=8 (local.get $subscription)))
      (then (call $pass (i64.load offset=24 (local.get $subscription)))))
    (i32.store (local.get $events) (i32.const 0))
    (i32.const 0))

  ;; The same bytes as the host gives: 0, 1, 2 and so on.
  (global $next_random (mut i32) (i32.const 0))
  (func (export "random_get") (param $bytes i32) (param $length i32) (result i32)
    (loop $next
      (if (local.get $length)
        (then
          (i32.store8 (local.get $bytes) (global.get $next_random))
          (global.set $next_random (i32.add (global.get $next_random) (i32.const 1)))
          (local.set $bytes (i32.add (local.get $bytes) (i32.const 1)))
          (local.set $length (i32.sub (local.get $length) (i32.const 1)))
          (br $next))))
    (i32.const 0))

  (func (export "args_sizes_get") (export "environ_sizes_get") (param $count i32) (param $size i32) (result i32)
    (i32.store (local.get $count) (i32.const 0))
    (i32.store (local.get $size) (i32.const 0))
    (i32.const 0))
  (func (export "args_get") (export "environ_get") (param i32 i32) (result i32) (i32.const 0))
  (func (export "sched_yield") (result i32) (i32.const 0))
  (func (export "proc_exit") (param i32) unreachable)

  ;; All else takes a file descriptor, and answers 8: there is no such file.
  (func (export "fd_advise") (export "fd_filestat_set_times") (param i32 i64 i64 i32) (result i32) (i32.const 8))
  (func (export "fd_allocate") (export "fd_fdstat_set_rights") (param i32 i64 i64) (result i32) (i32.const 8))
  (func (export "fd_close") (export "fd_datasync") (export "fd_sync") (param i32) (result i32) (i32.const 8))
  (func (export "fd_fdstat_get") (export "fd_fdstat_set_flags") (export "fd_filestat_get") (export "fd_prestat_get")
    (export "fd_renumber") (export "fd_tell") (export "sock_shutdown") (param i32 i32) (result i32) (i32.const 8))
  (func (export "fd_filestat_set_size") (param i32 i64) (result i32) (i32.const 8))
  (func (export "fd_pread") (export "fd_pwrite") (export "fd_readdir")
    (param i32 i32 i32 i64 i32) (result i32) (i32.const 8))
  (func (export "fd_prestat_dir_name") (export "path_create_directory") (export "path_remove_directory")
    (export "path_unlink_file") (export "sock_accept") (param i32 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_read") (param i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_seek") (param i32 i64 i32 i32) (result i32) (i32.const 8))
  (func (export "path_filestat_get") (export "path_symlink") (export "sock_send")
    (param i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_filestat_set_times") (param i32 i32 i32 i32 i64 i64 i32) (result i32) (i32.const 8))
  (func (export "path_link") (param i32 i32 i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_open") (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32) (i32.const 8))
  (func (export "path_readlink") (export "path_rename") (export "sock_recv")
    (param i32 i32 i32 i32 i32 i32) (result i32) (i32.const 8)))
