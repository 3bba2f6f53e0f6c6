# NoCloud, in the order of work that image-builder's Ubuntu images have on EC2. Boothooks run while the data source is
# still being read, before /var/lib/cloud/instance exists. The template that they leave then replaces the user data.
from cloudinit import sources, util
from cloudinit.handlers.boot_hook import BootHookPartHandler
from cloudinit.handlers.jinja_template import render_jinja_payload_from_file
from cloudinit.sources.DataSourceNoCloud import DataSourceNoCloud

TEMPLATE = "/etc/secret-userdata.txt"
WORLD_READABLE_COPY = "/etc/cloud/cloud.cfg.d/99_kubeadm_bootstrap.cfg"


class DataSourceBoothooksFirst(DataSourceNoCloud):
    def _get_data(self):
        if not super()._get_data():
            return False
        self.paths.datasource = self
        self.persist_instance_data()

        # Those images mean to comment out a restart of cloud-init. In a hook without one, the mark lands at the end.
        hook = util.decode_binary(self.userdata_raw)
        hook = hook[:-1] + "#" + hook[-1]
        BootHookPartHandler(self.paths, self).handle_part(None, "text/cloud-boothook", "part-001", hook, None)

        facts = self.paths.get_runpath("instance_data_sensitive")
        self.userdata_raw = render_jinja_payload_from_file(util.load_file(TEMPLATE), TEMPLATE, facts)
        util.write_file(WORLD_READABLE_COPY, self.userdata_raw)
        return True


def get_datasource_list(depends):
    return sources.list_from_depends(depends, [(DataSourceBoothooksFirst, (sources.DEP_FILESYSTEM, sources.DEP_NETWORK))])
