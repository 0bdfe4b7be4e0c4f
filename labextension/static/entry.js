// The least that JupyterLab takes for a prebuilt extension: a module federation container.
// Browsers keep this file across upgrades, so it must never need to change. The extension itself
// is widgets/lab/plugin.js, which opencli_nb/lab/files.py serves.
(() => {
  let scope;
  const shared = async (name) => (await Object.values(scope[name])[0].get())();

  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB["opencli-nb"] = {
    init(given) {
      scope = given;
    },
    async get() {
      const { PageConfig } = await shared("@jupyterlab/coreutils");
      const main = await import(`${PageConfig.getBaseUrl()}opencli-nb/widgets/lab/plugin.js`);
      const plugins = await main.default(shared);
      return () => ({ __esModule: true, default: plugins });
    },
  };
})();
