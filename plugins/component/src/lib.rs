//! One algorithm as a component. `plugins/build` compiles this once for each, with `--cfg algorithm="NAME"`.

macro_rules! export_chosen {
    ($($name:literal => $partition:ty,)*) => {$(
        #[cfg(algorithm = $name)]
        shardcat_sdk::export_partition!($partition);
    )*};
}

shardcat_algorithms::with_algorithms!(export_chosen);
