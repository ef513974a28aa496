mod grants;
mod passwords;
mod tls;
