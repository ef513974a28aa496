use shardcat_tests::{Authority, Bed, Client, Setup};

/// What MySQL 8.4 stores for the password `open sesame`, by each method.
const NATIVE: &str = "*06E3FDB83F907DC2FC3C80EFFD687ACB55F8BCBC";
const SALTED: &str = "0x2441243030352432082F35201B501B1E78402D22775A691A6B6F0577387752674A63644D62786A556753654770774866336C5352757043413042395035447345517935726939";
const PASSWORD: &str = "open sesame";

fn code(bed: &Bed, user: &str, password: &str) -> Option<u16> {
    Client::try_connect(bed.proxy().opts().user(Some(user)).pass(Some(password))).err().map(|refusal| refusal.code)
}

#[test]
fn a_servers_hash_stands_for_the_password() {
    let authority = Authority::default();
    let tls = authority.issue("127.0.0.1").toml();
    for method in ["mysql_native_password", "caching_sha2_password"] {
        let bed = Bed::new(&format!(
            "server = {{ auth_plugin = '{method}', tls = {{ {tls}, required = false }} }}
             users.native.password_hash = '{NATIVE}'
             users.by_rsa.password_hash = '{SALTED}'
             users.by_tls.password_hash = '{SALTED}'"
        ));
        let secure = authority.trusted_by(bed.proxy().opts()).user(Some("by_tls"));
        assert!(Client::try_connect(secure.clone().pass(Some("wrong"))).is_err());
        Client::connect(secure.pass(Some(PASSWORD)));
        // The second round finds the salted ones cached.
        for user in ["native", "by_rsa", "by_tls"].repeat(2) {
            for wrong in ["", "wrong", NATIVE] {
                assert_eq!(code(&bed, user, wrong), Some(1045), "{method} {user} {wrong}");
            }
            assert_eq!(code(&bed, user, PASSWORD), None, "{method} {user}");
        }
    }
}

#[test]
fn passwords_come_from_files_and_the_environment() {
    let mut bed = Setup::default().without_proxy();
    bed.scratch.write("user.txt", "\u{feff}open sesame\r\n").unwrap();
    bed.scratch.write("group.txt", bed.backends.expand("{g0.password}\n")).unwrap();
    bed.scratch.write("empty.txt", "\n").unwrap();
    bed.serve(
        "groups.g0.password = { file = 'group.txt' }
         users.filed.password = { file = 'user.txt' }
         users.inherited.password = { env = 'PATH' }",
    );
    assert_eq!(bed.client().value("SELECT 1"), "1");
    assert_eq!(code(&bed, "filed", PASSWORD), None);
    assert_eq!(code(&bed, "inherited", &std::env::var("PATH").unwrap()), None);

    for (setting, cause) in [
        ("password = { file = 'empty.txt' }", "is read as empty"),
        ("password = { file = 'absent.txt' }", "cannot read"),
        ("password = { env = 'SHARDCAT_NOT_SET' }", "is not set"),
        ("password_hash = 'hunter2'", "a hash from SHOW CREATE USER"),
    ] {
        let message = format!("{:#}", bed.try_serve(&format!("users.other.{setting}")).unwrap_err());
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}
