fn main() -> std::process::ExitCode {
    shardcat::main()
}
