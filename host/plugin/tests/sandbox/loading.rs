//! What is refused at load, and the cache of compiled code.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use shardcat_plugin::{Engine, limits};

use crate::guest::{Guest, store};
use crate::{load, shard_of};

#[test]
fn unfit_files_are_refused_with_the_reason() {
    let good = Guest::default();
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let configuring = |configure: &str| Guest { configure, data: b"no\ncount", ..good }.bytes();
    let cases = [
        (Vec::new(), "not a WebAssembly file"),
        (good.text().into_bytes(), "not a WebAssembly file"),
        (vec![0; limits::COMPONENT_BYTES + 1], "limit of 64 MiB"),
        (wat("(module)"), "core module"),
        (good.bytes()[..500].to_vec(), "not a valid component"),
        (wat("(component)"), "exports nothing"),
        (wat(&good.text().replace("plugin/partition", "plugin/other")), "it exports `shardcat:plugin/other@0.1.0`"),
        (wat(&good.text().replace("@0.1.0", "@0.2.0")), "built for `shardcat:plugin/partition@0.2.0`"),
        (wat(&good.text().replace("(export \"cover\" (func $cover))", "")), "cover"),
        (wat(&good.text().replace("\"slot\" u32", "\"slot\" s32")), "cannot be loaded"),
        (wat(&good.text().replace("wasi:random/random", "acme:dice/roll")), "acme:dice/roll"),
        (wat(&good.text().replace("\"memory\") 8", "\"memory\") 60000")), "memory limit"),
        (configuring(&store(0, &[1, 256, 8])), "refuses its configuration: no count"),
        (configuring(&store(4, &[1, 0, 0])), "describes 0 shards"),
        (configuring(&(store(4, &[1, 64, 1]) + &store(64, &[0, 0, 0, 84, 1, 4]))), "node 4 is out of range"),
        (configuring("unreachable"), "crashed"),
        (configuring("(loop (br 0))"), "deadline of 5s"),
    ];
    let engine = Engine::new(None);
    for (bytes, reason) in cases {
        let message = load(&engine, &bytes).unwrap_err().to_string();
        assert!(message.starts_with("plugin `suspect` ") && message.contains(reason), "{reason}: {message}");
    }
}

#[test]
fn a_plugin_is_identified_by_its_sha256() {
    let plugin = Engine::new(None).compile("empty", b"\0asm\x0d\0\x01\0").unwrap();
    // Computed by sha256sum.
    assert_eq!(
        (plugin.sha256(), plugin.size()),
        ("24eaf3439a60c96764c4f2c92a0a81b52bd4fe5d5b91f090184a0f6486b1bf29", 8)
    );
}

#[tokio::test]
async fn a_cache_file_is_used_only_if_it_is_sound() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("compiled");
    let bytes = Guest::default().bytes();
    let start = |bytes| load(&Engine::new(Some(&cache)), bytes).unwrap();
    let file_of = |bytes| cache.join(format!("{}.compiled", start(bytes).plugin().sha256()));
    let crashing = Guest { misbehave: "unreachable", ..Guest::default() }.bytes();
    let (file, foreign) = (file_of(&bytes), fs::read(file_of(&crashing)).unwrap());
    let sound = fs::read(&file).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.len() / 4] ^= 1;

    let cases = [(&sound[..], 0o600, true), (&sound, 0o666, false), (&flipped, 0o600, false), (&foreign, 0o600, false)];
    let cut = [0, 10, sound.len() - 1].map(|length| (&sound[..length], 0o600, false));
    for (contents, mode, is_kept) in cases.into_iter().chain(cut) {
        fs::write(&file, contents).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
        let inode = fs::metadata(&file).unwrap().ino();
        assert_eq!(shard_of(&start(&bytes), -1).await, Ok(3));
        assert_eq!(fs::metadata(&file).unwrap().ino() == inode, is_kept);
    }

    let unusable = Engine::new(Some(&file.join("below-a-file")));
    assert_eq!(shard_of(&load(&unusable, &bytes).unwrap(), 6).await, Ok(2));
}
